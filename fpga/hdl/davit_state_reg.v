// A register that is part of a design's permanent state. Clock it from a davit_clock_gate.
// davit_state.tcl finds its flip-flops by their name, so they are instantiated and kept.
module davit_state_reg #(
    parameter WIDTH = 1,
    parameter [WIDTH-1:0] INIT = 0
) (
    input              clk,
    input              en,
    input  [WIDTH-1:0] d,
    output [WIDTH-1:0] q
);
  genvar i;
  generate
    for (i = 0; i < WIDTH; i = i + 1) begin : bits
      (* keep, DONT_TOUCH = "true" *)
      FDRE #(.INIT(INIT[i])) davit_state_ff (.C(clk), .CE(en), .R(1'b0), .D(d[i]), .Q(q[i]));
    end
  endgenerate
endmodule
