"""Shell sessions: running scripts in bash or zsh, and learning where each command ends."""
