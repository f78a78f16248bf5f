# Stands for the two commands of Vivado that davit_state.tcl uses.
set properties {NAME REF_NAME PRIMITIVE_LEVEL LOC BEL}
proc get_cells {args} {
  return {
    {{top/r/bits[0].davit_state_ff} FDRE LEAF SLICE_X1Y2 SLICEL.AFF2}
    {top/plain_reg FDRE LEAF SLICE_X1Y2 SLICEL.BFF}
    {top/m/lut.davit_state_lutram RAM64X1D MACRO SLICE_X2Y2 {}}
    {top/m/lut.davit_state_lutram/DP RAMD64E INTERNAL SLICE_X2Y2 SLICEM.G6LUT}
    {top/m/block.davit_state_bram RAMB36E2 LEAF RAMB36_X0Y1 RAMB36.RAMB36E2}
    {top/mac DSP48E2 MACRO DSP48E2_X0Y0 {}}
    {top/mac/DSP_ALU_INST DSP_ALU INTERNAL DSP48E2_X0Y0 DSP_ALU}
    {top/big URAM288 LEAF URAM288_X0Y0 URAM_288K_INST}
    {shell/dma URAM288 LEAF URAM288_X0Y1 URAM_288K_INST}
  }
}
proc get_property {name cell} { lindex $cell [lsearch $::properties $name] }
