# For Vivado, with the routed design open:
#
#   source davit_state.tcl
#   davit_write_cells design.cells
#   write_bitstream -logic_location_file design.bit
#
# `davit fw state-map` joins the list with design.ll.

# Lists the cells of Davit's library with their places, and the DSP and URAM cells, whose state
# cannot be captured. With `scope`, only those inside that instance.
proc davit_write_cells {path {scope ""}} {
  set lines {}
  foreach cell [get_cells -hierarchical -filter {IS_PRIMITIVE}] {
    set name [get_property NAME $cell]
    set type [get_property REF_NAME $cell]
    set level [get_property PRIMITIVE_LEVEL $cell]
    if {$scope ne "" && [string first "$scope/" $name] != 0} continue
    # A macro's parts are listed too. A RAM's parts have the places, and a DSP counts once.
    if {[regexp {^(DSP|URAM)} $type]} {
      if {$level ne "INTERNAL"} { lappend lines "$type - - $name" }
    } elseif {[regexp {davit_state_(ff|bram|lutram)(/[^/]+)?$} $name] && $level ne "MACRO"} {
      set site [get_property LOC $cell]
      set bel [get_property BEL $cell]
      if {$site eq "" || $bel eq ""} { error "$name has no place; open the routed design" }
      lappend lines "$type $site $bel $name"
    }
  }
  set file [open $path w]
  puts $file "davit-cells 1"
  foreach line $lines { puts $file $line }
  close $file
}
