davit-agent(8) "Davit"

# NAME

davit-agent - leases and programs the FPGA cards of a node

# SYNOPSIS

*davit-agent* [*--config* _file_] [*--check*]

# DESCRIPTION

The agent closes the node's cards to all but root, opens each to the job that leases it, loads that
job's firmware, and wipes the card before another user gets it.
It also writes the node's features and card count in Slurm, and runs checkpoint workers.
On a login node it only relays users' questions to the manager.
It runs as root, in the foreground, and logs to standard error.
Jobs and checkpoint workers outlive its restart.

# OPTIONS

*--config* _file_
	Read this instead of _/etc/davit/agent.toml_.

*--check*
	Check the configuration and exit.

*--version*
	Print the version and exit.

*-h*, *--help*
	List the options and exit.

# SIGNALS

*SIGHUP*
	Read the configuration again, and look for cards.
	After a mistake the old configuration stays in force.

*SIGTERM*, *SIGINT*
	Stop. The cards stay closed.

# FILES

_/var/lib/davit-agent_
	Leases and the image cache.

_/var/lib/davit-agent/closed_
	An empty file for each card that udev is to keep closed.

_/run/davit_
	The socket, and the files that the Slurm plugin reads.

# SEE ALSO

*davit*(1), *davit-config*(5), *davitd*(8)
