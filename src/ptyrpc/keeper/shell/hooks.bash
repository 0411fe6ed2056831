# bash sources this before its first prompt. It makes the shell report on its commands, in the
# format that channel.py describes. Scripts may set any option and redefine any name, so each hook
# resets the options that it depends on and calls only builtins.

unset PROMPT_COMMAND HISTFILE PS1
PS1='\W\$ '
shopt -s cmdhist lithist
INPUTRC=/dev/null bind 'set enable-bracketed-paste on' 2>/dev/null

# Move descriptors 3 to 6 to 250 to 253, and close them on exec. bash has no command for that. But
# while a redirection lasts, it keeps the old descriptor in the first free slot from 10 up, with
# that flag set, and a copy of that slot inherits the flag.
for __ptyrpc_slot in {10..99}; do [[ -e /dev/fd/$__ptyrpc_slot ]] || break; done
{ exec 250<&"$__ptyrpc_slot"; } 3<&-
{ exec 251>&"$__ptyrpc_slot"; } 4>&-
{ exec 252<&"$__ptyrpc_slot"; } 5<&-
{ exec 253<&"$__ptyrpc_slot"; } 6<&-
exec 3<&- 4>&- 5<&- 6<&-
unset __ptyrpc_slot

__ptyrpc_reports=0 __ptyrpc_history=0 __ptyrpc_in_script=

# Send the report $1 with the exit status $2, and wait for the keeper's answer. The text $3 goes
# along, where `history` stands for the latest entry of the history.
__ptyrpc_report() {
    builtin local - TMOUT=0 __ptyrpc_answer
    builtin set +aeu
    builtin local __ptyrpc_token="$((++__ptyrpc_reports))" __ptyrpc_answers=252
    [[ $BASHPID == "$$" ]] || __ptyrpc_token=subshell-$BASHPID __ptyrpc_answers=253
    {
        builtin printf '\0d%s\0' "$PWD"
        if [[ $3 == history ]]; then
            builtin printf s
            HISTTIMEFORMAT= builtin history 1
        else
            builtin printf s%s "$3"
        fi
        builtin printf '\0!%s %s %s\0' "$1" "$2" "$__ptyrpc_token"
    } >&251 || {
        builtin echo 'ptyrpc: the shell cannot go on without its descriptors 250 to 253' >/dev/tty
        builtin exit 1
    }
    while IFS= builtin read -ru "$__ptyrpc_answers" __ptyrpc_answer; do
        [[ $__ptyrpc_answer == "$__ptyrpc_token" ]] && builtin break
    done
    builtin return 0
}

readonly __ptyrpc_prompt_hook='{ __ptyrpc_prompt "$?"; } 2>/dev/null'
readonly __ptyrpc_start_hook='$({ __ptyrpc_report typed 0 history; } 2>/dev/null)'
# If a typed command removes the prompt hook, the check for new mail is the last thing that bash
# runs before its prompt. The "mailbox" is the script file, which the keeper fills when a command
# starts and empties when the prompt hook reports. So bash expands this message only if the hook
# has not run. Expanding it sends a report and assigns the hook again. The assignment is inside a
# pattern that removes all of a number, so the message itself is empty.
readonly __ptyrpc_mail_hook='/dev/fd/250?$({ __ptyrpc_mail "$?"; } 2>/dev/null)'\
'${__ptyrpc_index//[0-9"${PROMPT_COMMAND[__ptyrpc_index]=$__ptyrpc_prompt_hook}"]}'
# An assignment to PROMPT_COMMAND changes only its first element, so the hook has a late one.
# Before bash 5.1, only the first element is run.
readonly __ptyrpc_index=$((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 501 ? 0 : 1000))

# Put back whatever a script or a prompt theme has replaced.
__ptyrpc_install() {
    builtin local -
    builtin set +aeu
    builtin local __ptyrpc_others="${PROMPT_COMMAND[__ptyrpc_index]}"
    if [[ $__ptyrpc_others != "$__ptyrpc_prompt_hook"* ]]; then
        builtin printf -v 'PROMPT_COMMAND[__ptyrpc_index]' '%s\n%s' \
            "$__ptyrpc_prompt_hook" "${__ptyrpc_others//"$__ptyrpc_prompt_hook"}"
    fi
    if [[ $PS0 != *"$__ptyrpc_start_hook" ]]; then
        builtin declare -g PS0="${PS0//"$__ptyrpc_start_hook"}$__ptyrpc_start_hook"
    fi
    builtin declare -g MAILCHECK=0
    [[ $MAILPATH == "$__ptyrpc_mail_hook" ]] || builtin declare -g MAILPATH="$__ptyrpc_mail_hook"
    builtin export -n PS0 MAILCHECK MAILPATH __ptyrpc_in_script
    builtin shopt -s promptvars
}

__ptyrpc_prompt() {
    # The text of a typed command comes from the history.
    [[ -o history ]] || builtin set -o history
    [[ ${HISTSIZE-} != 0 ]] || builtin declare -g HISTSIZE=1
    builtin unset HISTCONTROL HISTIGNORE || builtin true
    builtin local -
    builtin set +aeu
    __ptyrpc_in_script=
    __ptyrpc_install
    # A line with a syntax error enters the history, although no command starts.
    builtin local __ptyrpc_entered='\!'
    __ptyrpc_entered=${__ptyrpc_entered@P}
    if [[ $__ptyrpc_entered == "$__ptyrpc_history" ]]; then
        __ptyrpc_report prompt "$1"
    else
        __ptyrpc_history=$__ptyrpc_entered
        __ptyrpc_report prompt "$1" history
    fi
}

__ptyrpc_mail() {
    if [[ ${PROMPT_COMMAND[__ptyrpc_index]-} == *"$__ptyrpc_prompt_hook"* ]]; then
        __ptyrpc_report blank-line "$1" # bash also checks for mail between the lines of a paste.
    else
        __ptyrpc_report unhooked-prompt "$1"
    fi
}

__ptyrpc_begin() {
    __ptyrpc_in_script=1
    builtin history -d -1 || builtin true
    # Notices of finished jobs would otherwise appear in the middle of this script's output.
    builtin jobs -n >/dev/tty || builtin true
    __ptyrpc_report script 0 "$-"
    builtin set +x
    builtin return "$1"
}

__ptyrpc_end() {
    __ptyrpc_in_script=
    __ptyrpc_report end "$1" "${!-}"
    __ptyrpc_install
    builtin return "$1"
}

# A theme is a sourced file, so the hooks are put back after each of those.
trap '{ __ptyrpc_install; } 2>/dev/null' RETURN

# With `set -e`, a failure ends the script and not the shell. Each function returns in turn, and
# then the script or the subshell does.
__ptyrpc_may_go_on() {
    [[ $- != *e* || -z ${__ptyrpc_in_script-} ]] || builtin return "$1"
}
readonly __ptyrpc_error_hook='{ __ptyrpc_may_go_on "$?" || \builtin return "$?"; } 2>/dev/null'
set -E
trap "$__ptyrpc_error_hook" ERR
# The functions below use this name, so that they do not match the pattern themselves.
readonly __ptyrpc_error_name=ERR
readonly __ptyrpc_error_trap="$(trap -p ERR)"

# With `set -e`, bash also exits at a syntax error or an unset variable, and runs no trap first.
# Within `command eval ... && true` it ignores that option, so the trap above must do all its work.
# If that trap has been replaced, or a function matches the pattern $2 and so might defeat it,
# this chooses `builtin eval` instead, where the option holds. $1 is the last exit status, and $3
# is the script.
__ptyrpc_choose_eval() {
    __ptyrpc_status=$1 __ptyrpc_script=$3 __ptyrpc_eval=builtin
    builtin export -n __ptyrpc_status __ptyrpc_script
    [[ $(builtin trap -p "$__ptyrpc_error_name") != "$__ptyrpc_error_trap" ]] ||
        [[ $(builtin declare -f; builtin alias) =~ $2 ]] ||
        builtin declare -F command >/dev/null ||
        __ptyrpc_eval=command
    builtin export -n __ptyrpc_eval
}

# `command eval` starts by removing the trap.
__ptyrpc_enter_eval() {
    [[ $__ptyrpc_eval == builtin ]] || builtin trap "$__ptyrpc_error_hook" "$__ptyrpc_error_name"
    builtin return "$__ptyrpc_status"
}
readonly __ptyrpc_strict_run='__ptyrpc_enter_eval && \builtin true; '\
'\builtin eval "$__ptyrpc_script" && { \builtin true; } 2>/dev/null'

# The keeper types `eval "$__ptyrpc"` to run a script. `&& :` keeps a failure from ending the shell
# under `set -e`, and `builtin` keeps that exemption from reaching into the script.
readonly __ptyrpc='{ __ptyrpc_begin "$?" && \builtin true; } 2>/dev/null; '\
'\builtin source /dev/fd/250 && { \builtin true; } 2>/dev/null; '\
'{ __ptyrpc_end "$?" && \builtin true; } &>/dev/null'
readonly -f __ptyrpc_report __ptyrpc_install __ptyrpc_prompt __ptyrpc_mail
readonly -f __ptyrpc_begin __ptyrpc_end __ptyrpc_may_go_on __ptyrpc_choose_eval __ptyrpc_enter_eval

__ptyrpc_prompt 0
