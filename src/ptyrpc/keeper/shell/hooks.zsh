# zsh sources this at its first prompt. It makes the shell report on its commands, in the format
# that channel.py describes. Scripts may set any option and redefine any name, so each hook resets
# the options and calls only builtins.

unset HISTFILE PS1
PS1='%1~%# '
typeset -g +x PS1
HISTSIZE=500
# The keeper ends an unfinished last line itself. Notices of finished jobs wait for a prompt.
setopt zle interactive_comments no_prompt_sp no_prompt_cr no_notify no_check_jobs no_bg_nice

zmodload -F zsh/system b:sysopen b:sysread p:sysparams && zmodload zsh/sched || exit
# Open descriptors 3 to 5 again, so that they are closed on exec.
sysopen -r -o cloexec -u __ptyrpc_script_fd /dev/fd/3 || exit
sysopen -w -o cloexec -u __ptyrpc_report_fd /dev/fd/4 || exit
sysopen -r -o cloexec -u __ptyrpc_answer_fd /dev/fd/5 || exit
exec 3<&- 4>&- 5<&- 6<&-
readonly __ptyrpc_script_fd __ptyrpc_report_fd __ptyrpc_answer_fd

typeset -g __ptyrpc_reports=0 __ptyrpc_entered= __ptyrpc_status=0 __ptyrpc_script=
typeset -g __ptyrpc_in_script= __ptyrpc_failure= __ptyrpc_due=

# Send the report $1 with the exit status $2 and the command's text $3, and wait for the answer.
__ptyrpc_report() {
    builtin emulate -LR zsh
    # After Ctrl-Z, a copy of the shell runs the rest of the script. That copy must not report.
    [[ $sysparams[pid] == $$ ]] || builtin return 0
    builtin local answer token=$((++__ptyrpc_reports))
    builtin print -rNu $__ptyrpc_report_fd -- '' "d$PWD" ${3:+"s$3"} "!$1 $2 $token" || {
        builtin print 'ptyrpc: the shell cannot go on without its own descriptors' >/dev/tty
        builtin exit 1
    }
    while IFS= builtin read -ru $__ptyrpc_answer_fd answer; do
        [[ $answer == $token ]] && builtin break
    done
    builtin return 0
}

# Put back whatever a script or a prompt theme has replaced.
__ptyrpc_install() {
    builtin emulate -LR zsh
    precmd_functions=(__ptyrpc_precmd ${precmd_functions:#__ptyrpc_precmd})
    preexec_functions=(${preexec_functions:#__ptyrpc_preexec} __ptyrpc_preexec)
    zshaddhistory_functions=(__ptyrpc_enter ${zshaddhistory_functions:#__ptyrpc_enter})
}

# A command may replace the precmd hooks. So each one also schedules `__ptyrpc_prompt`, which zsh
# runs after those hooks and just before it shows the prompt.
__ptyrpc_schedule() {
    builtin emulate -LR zsh
    [[ $__ptyrpc_due ]] || builtin sched +0 $__ptyrpc_prompt_hook
    __ptyrpc_due=1
}

# This sees a line even if it has a syntax error, so that no command starts. It also keeps the
# keeper's own line out of the history.
__ptyrpc_enter() {
    {
        builtin emulate -LR zsh
        __ptyrpc_entered=$1
        [[ $1 != *'"$__ptyrpc"'* ]]
    } 2>/dev/null
}

__ptyrpc_preexec() {
    {
        builtin emulate -LR zsh
        __ptyrpc_schedule
        __ptyrpc_entered=
        __ptyrpc_report typed 0 "${1:-$3}"
    } 2>/dev/null
}

# This ends a typed command before a theme's hooks can add to its output.
__ptyrpc_precmd() {
    {
        builtin local code=$?
        builtin emulate -LR zsh
        [[ $__ptyrpc_due ]] && __ptyrpc_report end $code
        __ptyrpc_schedule
    } 2>/dev/null
}

__ptyrpc_prompt() {
    builtin emulate -LR zsh
    __ptyrpc_due=
    # zsh also runs scheduled commands while a command such as `vared` uses the line editor.
    [[ $zsh_eval_context[1] == sched ]] || builtin return $1
    builtin typeset -g +x __ptyrpc_status __ptyrpc_in_script=
    __ptyrpc_install
    __ptyrpc_report prompt $1 "$__ptyrpc_entered"
    __ptyrpc_entered=
    builtin return $1
}

__ptyrpc_begin() {
    builtin local flags="$-" piece
    builtin emulate -LR zsh
    __ptyrpc_report script 0 $flags
    __ptyrpc_status=$1 __ptyrpc_script= __ptyrpc_failure= __ptyrpc_in_script=1
    while builtin sysread -s 65536 piece; do
        __ptyrpc_script+=$piece
    done </dev/fd/$__ptyrpc_script_fd
}

__ptyrpc_last_status() {
    builtin return $__ptyrpc_status
}

# Under `set -e`, Ctrl-C is a failure too, but zsh runs no ZERR trap for it. So such a script gets a
# trap for that signal, unless it has one. The script file has been read, and can hold the list.
__ptyrpc_catch_interrupt() {
    builtin emulate -LR zsh
    builtin setopt no_local_traps
    builtin trap >/dev/fd/$__ptyrpc_script_fd || builtin return $1
    [[ $(</dev/fd/$__ptyrpc_script_fd) == *INT* ]] || TRAPINT() {
        { __ptyrpc_interrupted; builtin return 130 } 2>/dev/null
    }
    builtin return $1
}

__ptyrpc_interrupted() {
    builtin setopt no_local_options no_local_traps
    if (( ZSH_SUBSHELL )); then
        # A subshell must die of the signal, or the shell would go on with the script.
        builtin trap - INT
        builtin kill -INT ${sysparams[pid]}
    elif [[ -o err_exit ]]; then
        builtin setopt no_err_exit
        __ptyrpc_failure=130
    fi
}

__ptyrpc_end() {
    builtin emulate -LR zsh
    builtin setopt no_local_traps
    [[ $functions[TRAPINT] != *__ptyrpc_interrupted* ]] || builtin trap - INT
    builtin typeset -g +x __ptyrpc_status __ptyrpc_script= __ptyrpc_in_script=
    __ptyrpc_report end $1 ${!#0}
}

# zsh has no read-only functions. If a command removes these, they are defined again from a copy.
readonly __ptyrpc_functions="$(functions -m '__ptyrpc_*')"
readonly __ptyrpc_restore='__ptyrpc_status=$?
\builtin typeset +f __ptyrpc_report __ptyrpc_last_status || \builtin eval "$__ptyrpc_functions"'
readonly __ptyrpc_prompt_hook="{ $__ptyrpc_restore"'
__ptyrpc_prompt $__ptyrpc_status && \builtin true } &>/dev/null'

# With `set -e`, a failure ends the script and not the shell. A trap function that fails interrupts
# the script, and the option stays off until then.
TRAPZERR() {
    {
        builtin local code=$?
        [[ -o err_exit && -n $__ptyrpc_in_script && $ZSH_SUBSHELL == 0 ]] || builtin return 0
        builtin setopt no_local_options no_err_exit
        __ptyrpc_failure=$code
        builtin return $code
    } 2>/dev/null
}

# The keeper types `eval "$__ptyrpc"` to run a script.
readonly __ptyrpc='{
    { __ptyrpc_begin $?; \builtin unsetopt xtrace; __ptyrpc_last_status && \builtin true } &>/dev/null
    \builtin eval "$__ptyrpc_script"
} always {
    {
        '$__ptyrpc_restore'
        __ptyrpc_end ${__ptyrpc_failure:-$__ptyrpc_status}
        [[ -z $__ptyrpc_failure ]] || \builtin setopt err_exit
    } &>/dev/null
}'

__ptyrpc_install
