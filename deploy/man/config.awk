# Makes davit-config(5) from docs/configuration.md. Each row of a table becomes an entry.

function roff(text,    link) {
  gsub(/\\/, "\\\\", text)
  while (match(text, /\[[^][]+\]\([^)]+\)/)) {
    link = substr(text, RSTART + 1, RLENGTH - 1)
    sub(/\]\(/, " (", link)
    text = substr(text, 1, RSTART - 1) link substr(text, RSTART + RLENGTH)
  }
  while (sub(/`/, "\\fB", text)) sub(/`/, "\\fR", text)
  gsub(/-/, "\\-", text)
  gsub(/↻/, "(reloadable)", text)
  sub(/^ +/, "", text)
  sub(/ +$/, "", text)
  return "\\&" text
}

BEGIN {
  print ".TH davit\\-config 5 \"\" Davit\n.nh\n.ad l"
  print ".SH NAME\ndavit\\-config \\- the settings of Davit's daemons, command and Slurm plugin"
}
/^```/ { verbatim = !verbatim; print verbatim ? ".nf" : ".fi"; next }
/^# / && !verbatim { print ".SH DESCRIPTION"; next }
/^##+ / { sub(/^#+ /, ""); print ".SS " roff($0); next }
/^\|-/ { in_table = 1; next }
/^\|/ {
  if (!in_table) next
  split($0, cell, "|")
  print ".TP\n" roff(cell[2])
  if (cell[4] ~ /[^ ]/) print roff(cell[4]) "\n.br"
  print "Default:\n" roff(cell[3])
  next
}
/^$/ { in_table = 0; print ".PP"; next }
{ print roff($0) }
END { print ".SH SEE ALSO\n\\fBdavit\\fR(1), \\fBdavitd\\fR(8), \\fBdavit\\-agent\\fR(8)" }
