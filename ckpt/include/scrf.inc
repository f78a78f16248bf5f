! Constants for Davit's SCR library, in fixed or free form. Each call of
! scr.h is a subroutine with one more argument, IERROR, at its end.
      INTEGER, PARAMETER :: SCR_SUCCESS = 0
      INTEGER, PARAMETER :: SCR_MAX_FILENAME = 1024
      INTEGER, PARAMETER :: SCR_FLAG_NONE = 0
      INTEGER, PARAMETER :: SCR_FLAG_CHECKPOINT = 1
      INTEGER, PARAMETER :: SCR_FLAG_OUTPUT = 2
