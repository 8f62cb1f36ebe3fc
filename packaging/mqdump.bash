# shellcheck shell=bash
# Options are taken from the command's own help, so that the two cannot drift apart.

_mqdump() {
    local program=$1 typed=$2 previous=$3 choices
    local subcommands="capture doctor learn run trace watch" subcommand=()
    [[ " $subcommands " == *" ${COMP_WORDS[1]} "* ]] && subcommand=("${COMP_WORDS[1]}")

    case $previous in
    --format) choices="text json dot html" ;;
    --end-on) choices="deadlock likely_deadlock" ;;
    --via) choices="hydra openmpi slurm ssh" ;;
    -o | --output | --library | --plugin | --snapshot | --sysroot | --trace | --remote-mqdump | --) return ;;
    *)
        if [[ $typed == -* ]]; then
            choices=$("$program" "${subcommand[@]}" --help | grep -oE -- '--[a-z][a-z-]+')
        else
            choices=$("$program" jobs 2>/dev/null)
            ((COMP_CWORD > 1)) || choices+=" $subcommands"
            compopt -o plusdirs 2>/dev/null
        fi
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$typed")
}

complete -o default -F _mqdump mqdump
