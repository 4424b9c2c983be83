# Completion for sekali. The command supplies the candidates.

function __sekali_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l option
    set -l prefix ''
    if string match -q -- '--*=*' "$current"
        set -l parts (string split -m 1 = -- $current)
        set option $parts[1]
        set prefix $option=
        set current $parts[2]
    end
    set -l reply ($words[1] __complete $words[2..] $option "$current" 2>/dev/null)

    switch "$reply[1]"
        case files
            string join \n -- $prefix(__fish_complete_path "$current")
        case variables
            string join \n -- $prefix(set --export --names)
        case 'command *'
            set -e words[1..(string split -f 2 ' ' $reply[1])]
            complete -C (string join ' ' -- (string escape -- $words) (commandline -ct))
        case words
            string join \n -- $prefix$reply[2..]
    end
end

complete -c sekali -f -a '(__sekali_complete)'
