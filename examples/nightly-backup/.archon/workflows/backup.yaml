name: backup
description: Pack a folder, check the archive, and keep only the newest few.
mutates_checkout: false
inputs:
  source: {required: true}
  destination: {required: true}
  keep: {type: integer, default: 7, description: How many archives stay}
nodes:
  - id: pack
    bash: |
      set -e
      mkdir -p "$INPUTS_DESTINATION"
      archive="$INPUTS_DESTINATION/backup-$(date -u +%Y%m%dT%H%M%SZ).tar.gz"
      # It gets its name only once it has been read back, so a bad archive never displaces a good one.
      trap 'rm -f "$archive.part"' EXIT
      tar -czf "$archive.part" -C "$INPUTS_SOURCE" .
      tar -tzf "$archive.part" > /dev/null
      mv "$archive.part" "$archive"
      echo "$archive"
    retry: {max_attempts: 2, delay_ms: 60000, on_error: all}

  - id: prune
    depends_on: [pack]
    when: $INPUTS.keep >= 1
    bash: |
      set -e
      cd "$INPUTS_DESTINATION"
      archives=(backup-*.tar.gz)
      while (( ${#archives[@]} > $INPUTS.keep )); do
        rm "${archives[0]}"
        archives=("${archives[@]:1}")
      done
      echo "Kept ${#archives[@]}; the newest is $pack.output"
