# Respells docs/configuration.md for scdoc, with sed -E. Each row of a table becomes an entry.

1c\
davit-config(5) "Davit"\
\
# NAME\
\
davit-config - the settings of Davit's daemons, command and Slurm plugin\
\
# DESCRIPTION

$a\
\
# SEE ALSO\
\
*davit*(1), *davitd*(8), *davit-agent*(8)

s/\\/\\\\/g
/^```/,/^```/{
  s/^```.*/```/
  b
}
/^\| (Key|Field) \|/d
/^\|-/d
/^##+ /{
  s/^#+/##/
  b
}
s/[*_]/\\&/g
s/\[([^][]+)\]\(([^)]+)\)/\1 (\2)/g
s/`/*/g
s/↻/(reloadable)/g
s/^\| ([^|]+) \| ([^|]+) \|( \|)?$/\1\n\tDefault: \2\n/
s/^\| ([^|]+) \| ([^|]+) \| ([^|]+) \|$/\1\n\t\3. Default: \2\n/
s/^ +//
s/^\[/\\[/
