davitd(8) "Davit"

# NAME

davitd - the manager of a cluster's FPGAs and InfiniBand service classes

# SYNOPSIS

*davitd* [*--config* _file_] [*--check*] [*--restore* _file_ [*--force*]]

# DESCRIPTION

The manager holds what should be: the firmware catalog, zones, service classes, drains and running
operations.
It compares that with what the agents and Slurm report, and repairs the difference.
It runs as root beside *slurmctld*(8), in the foreground, and logs to standard error.
While it is down, jobs still start on nodes that have their image.

# OPTIONS

*--config* _file_
	Read this instead of _/etc/davit/manager.toml_.

*--check*
	Check the configuration and exit.

*--restore* _file_
	Put a file from *davit backup* in the state folder and exit.

*--force*
	Restore even if there is state, which is then set aside.

*--version*
	Print the version and exit.

*-h*, *--help*
	List the options and exit.

# SIGNALS

*SIGHUP*
	Read the configuration again. After a mistake the old one stays in force.

*SIGTERM*, *SIGINT*
	Stop.

# FILES

_/var/lib/davit/store_
	The database and the images.

_/var/lib/davit/snapshot_
	What slurmctld reads of the catalog.

Under _davitd.service_ it can write nowhere else.
Name other folders in a drop-in, with *ReadWritePaths=*.

# SEE ALSO

*davit*(1), *davit-config*(5), *davit-agent*(8)
