! Each run restarts, prints what it has read, and checkpoints one more.
program bindings
  implicit none
  include 'mpif.h'
  include 'scrf.h'
  character(len=SCR_MAX_FILENAME) :: name, path
  character(len=4) :: short
  integer :: error, flag, count

  call MPI_INIT(error)
  call SCR_CONFIG('SCR_CHECKPOINT_INTERVAL=1', short, error)
  call SCR_CONFIG('SCR_CHECKPOINT_INTERVAL', short, error)
  if (short /= '1') error stop 'config'
  call SCR_INIT(error)

  count = 0
  name = 'nothing'
  call SCR_HAVE_RESTART(flag, path, error)
  if (flag == 1) then
    call SCR_START_RESTART(name, error)
    call SCR_ROUTE_FILE('count', path, error)
    open (10, file=path, status='old')
    read (10, *) count
    close (10)
    call SCR_COMPLETE_RESTART(1, error)
  end if
  print '(I0, 2A)', count, ' from ', trim(name)

  call SCR_NEED_CHECKPOINT(flag, error)
  if (flag /= 1) error stop 'need'
  call SCR_START_OUTPUT('counted  ', SCR_FLAG_CHECKPOINT + SCR_FLAG_OUTPUT, error)
  call SCR_ROUTE_FILE('count', short, error)
  if (error == SCR_SUCCESS) error stop 'a path was cut'
  call SCR_ROUTE_FILE('count', path, error)
  open (10, file=path, status='new')
  write (10, *) count + 1
  close (10)
  call SCR_COMPLETE_OUTPUT(1, error)
  if (error /= SCR_SUCCESS) error stop 'complete'
  call SCR_FINALIZE(error)
  call MPI_FINALIZE(error)
end program
