name: inbox
description: Archive each file of a burst.
mutates_checkout: false
inputs:
  files: {required: true, description: A JSON array of paths}
  archive: {required: true}
nodes:
  - id: each
    include: archive-file
    with: {archive: $INPUTS.archive}
    fan_out: {items: $INPUTS.files, as: file, join: all_success}
