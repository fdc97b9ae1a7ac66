"""`threadfork completion`.

click answers each Tab, but the scripts are ours: its own miss `--home=DIR`, and `~` in fish.
"""

import click

_SCRIPTS = {
    "bash": r"""_threadfork() {
    local at line words=() word=${COMP_WORDS[COMP_CWORD]#=}
    for ((at = 0; at < COMP_CWORD; at++)); do  # bash splits a word at each =
        if [[ ${COMP_WORDS[at]} != = ]]; then words+=("${COMP_WORDS[at]}")
        elif [[ ${COMP_WORDS[at - 1]} != --* ]]; then ((at++))
        fi
    done
    while IFS= read -r line; do
        case $line in
            dir,*) compopt -o dirnames ;;
            file,*) compopt -o default ;;
            plain,*) COMPREPLY+=("${line#plain,}") ;;
        esac
    done < <(IFS=' '; env COMP_WORDS="${words[*]} $word" COMP_CWORD=${#words[@]} \
        _THREADFORK_COMPLETE=bash_complete "${1/#\~/$HOME}")
}
complete -o nosort -F _threadfork threadfork""",
    "zsh": r"""#compdef threadfork
_threadfork() {
    local kind value about
    local -a reply described
    reply=("${(@f)$(COMP_WORDS="${words[*]}" COMP_CWORD=$((CURRENT - 1)) \
        _THREADFORK_COMPLETE=zsh_complete threadfork)}")
    compset -P 1 '--*='
    for kind value about in "${reply[@]}"; do
        case $kind in
            dir) _files -/; return ;;
            file) _files; return ;;
            plain) [[ $about == _ ]] && described+=("$value") || described+=("$value:$about") ;;
        esac
    done
    _describe -V threadfork described
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _threadfork "$@"
else compdef _threadfork threadfork
fi""",
    "fish": r"""function _threadfork
    set -l word (commandline -ct)
    set -l option (string match -r -- '^--[^=]*=' $word)
    set -l path (string replace -r -- '^--[^=]*=' '' $word)
    for line in (env COMP_WORDS=(commandline -cp | string collect) COMP_CWORD="$word" \
            _THREADFORK_COMPLETE=fish_complete threadfork)
        switch $line
            case 'dir,*'
                __fish_complete_directories "$path"
            case 'file,*'
                complete -C"_threadfork_any_file $path"
            case 'plain,*'
                string replace plain, '' -- $line
        end
    end | string replace -r -- '^' "$option"
end
complete --no-files --command threadfork --arguments '(_threadfork)'""",
}


@click.command()
@click.argument("shell", type=click.Choice(list(_SCRIPTS)))
def completion(shell: str) -> None:
    """Print a script that completes commands, ids, names and paths.

    \b
    bash: eval "$(threadfork completion bash)"    in ~/.bashrc
    zsh:  eval "$(threadfork completion zsh)"     in ~/.zshrc, after compinit
    fish: threadfork completion fish | source     in ~/.config/fish/config.fish
    """
    click.echo(_SCRIPTS[shell])
