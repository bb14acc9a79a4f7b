name: archive-file
description: Keep a compressed copy of one file, in a folder for the day.
inputs:
  file: {required: true}
  archive: {required: true}
nodes:
  - id: compress
    bash: |
      set -e
      [ -f "$INPUTS_FILE" ] || { echo "It was removed"; exit; }
      folder="$INPUTS_ARCHIVE/$(date +%F)"
      mkdir -p "$folder"
      gzip < "$INPUTS_FILE" > "$folder/${INPUTS_FILE##*/}.gz"
      echo "Archived $INPUTS_FILE"
