"""Finding out what a shell script would do, so that rules can decide each part of it.

A script is plain if its parts are all that it can do, in both bash and zsh. Whatever is not on a
short list of understood syntax gives the script a doubt, and it is then also checked as a whole.
"""
