// Joins a davit_clock_gate to JTAG's USER4. It is apart from the gate because a BSCANE2 cannot be
// in a reconfigurable region: there, it goes in the static design, with seven wires across.
module davit_jtag_port (
    output [5:0] jtag,
    input        tdo
);
  BSCANE2 #(.JTAG_CHAIN(4)) port (
      .TCK(jtag[5]), .SEL(jtag[4]), .CAPTURE(jtag[3]), .SHIFT(jtag[2]), .UPDATE(jtag[1]),
      .TDI(jtag[0]), .TDO(tdo), .DRCK(), .RESET(), .RUNTEST(), .TMS()
  );
endmodule
