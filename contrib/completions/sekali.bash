# shellcheck shell=bash
# Completion for sekali, on top of bash-completion. The command supplies the candidates.

_sekali() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split
    _init_completion -s -n : || return

    local -a before=("${words[@]:1:cword-1}") reply
    [[ $split == true && ${words[cword]} == --*=* ]] && before+=("$prev")
    mapfile -t reply < <("${words[0]/#\~/$HOME}" __complete "${before[@]}" "$cur" 2>/dev/null)

    case ${reply[0]-} in
    files) _filedir ;;
    variables) mapfile -t COMPREPLY < <(compgen -e -- "$cur") ;;
    command\ *) _sekali_wrapped "${reply[0]#command }" ;;
    words) _sekali_offer "${reply[@]:1}" ;;
    esac
}

# Not compgen -W, which would run any $(...) in a namespace's name.
_sekali_offer() {
    local line quoted
    for line; do
        printf -v quoted %q "${line%%$'\t'*}"
        [[ $quoted == "$cur"* ]] && COMPREPLY+=("$quoted")
    done
    __ltrim_colon_completions "$cur"
}

# COMP_WORDS is also split at "=" and ":", so the command's word lies further along in it.
_sekali_wrapped() {
    local skipped offset=0 rest
    for skipped in "${words[@]:0:$1}"; do
        rest=$skipped
        while [[ $rest && $offset -lt $COMP_CWORD ]]; do
            rest=${rest#"${COMP_WORDS[offset++]}"}
        done
    done
    _command_offset "$offset"
}

complete -F _sekali sekali
