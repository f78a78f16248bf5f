# shellcheck shell=bash
# Bash completion for davit. The programs answer from their own trees of commands.

_davit() {
  local ask=("${1/#\~/$HOME}") first=1
  if ((COMP_CWORD > 1)) && [[ $1 != *davit-* && ${COMP_WORDS[1]} =~ ^(rtc|sandbox)$ ]]; then
    ask+=("${COMP_WORDS[1]}")
    first=2
  fi
  mapfile -t COMPREPLY < <(
    "${ask[@]}" __complete "${COMP_WORDS[@]:first:COMP_CWORD-first}" "$2" 2>/dev/null
  )
}

complete -o default -F _davit davit davit-rtc davit-sandbox
