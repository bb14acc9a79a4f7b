name: deploy
description: Fetch a pushed commit, ask, and switch the site to it.
mutates_checkout: false
inputs:
  repository: {required: true, description: Where git fetches from}
  site: {required: true, description: The folder that holds the releases}
  commit: {required: true}
nodes:
  - id: fetch
    bash: |
      set -e
      # The commit comes from the delivery, so it must not be able to pass as an option or a path.
      [[ $INPUTS_COMMIT =~ ^[0-9a-f]{40,64}$ ]] || { echo "Not a commit's id" >&2; exit 1; }
      export GIT_DIR="$INPUTS_SITE/repository.git"
      mkdir -p "$GIT_DIR"
      git init --quiet --bare
      git fetch --quiet "$INPUTS_REPOSITORY" '+refs/heads/*:refs/heads/*'
      git log -1 --format='%h "%s" by %an' "$INPUTS_COMMIT"

  - id: ask
    depends_on: [fetch]
    approval:
      message: Deploy $fetch.output?

  - id: release
    depends_on: [ask]
    bash: |
      set -eo pipefail
      cd "$INPUTS_SITE"
      mkdir -p "releases/$INPUTS_COMMIT"
      git --git-dir repository.git archive "$INPUTS_COMMIT" | tar -x -C "releases/$INPUTS_COMMIT"
      ln -sfn "releases/$INPUTS_COMMIT" current
      echo "Deployed $fetch.output"
