name: loaderdoctor check
description: Fails a pull request that slows data loading or breaks the data.
inputs:
  command:
    description: The script and its arguments. Leave it out to check every script that the config names.
    default: ""
  against:
    description: The commit to compare with. With no baseline, the default is the last one that lacks the change.
    default: ""
  baseline:
    description: A stored result to compare with, in place of a commit.
    default: ""
  options:
    description: Further options, such as --strict or --budget 300.
    default: ""
  python:
    description: The Python in which the script's own packages are installed.
    default: python
  working-directory:
    description: Where the script runs.
    default: .
outputs:
  reports:
    description: The folder with check.md, junit.xml, result.json and the reports.
    value: ${{ steps.check.outputs.reports }}
runs:
  using: composite
  steps:
    - id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs travel as variables, so that a branch's name cannot become shell code.
      env:
        COMMAND: ${{ inputs.command }}
        AGAINST: ${{ inputs.against }}
        BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
        EVENT: ${{ github.event_name }}
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
        PULL_TARGET: ${{ github.event.pull_request.base.ref }}
        BASELINE: ${{ inputs.baseline }}
        OPTIONS: ${{ inputs.options }}
        PYTHON: ${{ inputs.python }}
      run: |
        "$PYTHON" -I -c "import loaderdoctor" 2> /dev/null || "$PYTHON" -m pip install --quiet "$GITHUB_ACTION_PATH"
        reports=$(mktemp -d "$RUNNER_TEMP/loaderdoctor.XXXXXX")
        echo "reports=$reports" >> "$GITHUB_OUTPUT"
        # In a container job, another user owns the checkout. Git is told to trust it for this step alone.
        trust() {
          local own=$reports.gitconfig file
          for file in "${GIT_CONFIG_GLOBAL:-${XDG_CONFIG_HOME:-$HOME/.config}/git/config}" "${GIT_CONFIG_GLOBAL:-$HOME/.gitconfig}"; do
            git config --file "$own" --add include.path "$file"
          done
          git config --file "$own" --add safe.directory "$1"
          export GIT_CONFIG_GLOBAL=$own
        }
        top=$(pwd -P)
        until [ -z "$top" ] || [ -e "$top/.git" ]; do top=${top%/*}; done
        workspace=$(cd "${GITHUB_WORKSPACE:?}" && pwd -P)
        if [[ "$top/" = "$workspace"/* ]]; then trust "$top"; fi
        is_shallow() { [ "$(git rev-parse --is-shallow-repository)" = true ]; }
        # The event's own base may be older or newer than what is checked out, and differ by others' changes.
        before_the_change() {
          local parents target=refs/loaderdoctor/target
          # A shallow clone hides a commit's parents from all but its raw text.
          parents=($(git cat-file commit HEAD | sed -n '/^$/q; s/^parent //p'))
          if [ -n "${parents[1]}" ] && [[ "${parents[1]}" = "$PULL_HEAD" || "$EVENT" = merge_group ]]; then
            echo "${parents[0]}"
            return
          fi
          if [ -n "$PULL_HEAD" ]; then  # its head is checked out: find where that left the target branch
            for depth in --depth=50 --depth=1000 --unshallow; do
              is_shallow || depth=
              git fetch --quiet --no-tags $depth origin "+refs/heads/$PULL_TARGET:$target" "$PULL_HEAD" || break
              git merge-base HEAD "$target" && return
            done
          fi
          echo "$BASE"
        }
        words=(--out "$reports")
        if [ -n "$BASELINE" ]; then words+=(--baseline "$BASELINE"); else AGAINST=${AGAINST:-$(before_the_change)}; fi
        if [ -n "${AGAINST//0/}" ]; then  # a new branch has all zeros before it
          if ! git rev-parse --quiet --verify --end-of-options "$AGAINST^{commit}" > /dev/null; then
            is_shallow && depth=--depth=1 || depth=
            git fetch --quiet --no-tags $depth --end-of-options origin "${AGAINST#origin/}" && AGAINST=FETCH_HEAD
          fi
          words+=(--against "$AGAINST")
        fi
        printf '%s\n' "$OPTIONS $COMMAND" | xargs -r printf '%s\0' > "$reports.words"
        while IFS= read -r -d '' word; do words+=("$word"); done < "$reports.words"
        status=0
        "$PYTHON" -m loaderdoctor check "${words[@]}" || status=$?
        if [ "$status" = 4 ]; then
          echo "::error title=loaderdoctor::A fault in loaderdoctor stopped the check. That is no verdict on this change."
        fi
        exit "$status"
