// The example design. Each step stirs a register with a word of block RAM and a word of off-chip
// memory, and changes both, so its result depends on all three. The first 16 steps fill them.
module counter #(
    parameter WATCHDOG_BITS = 32,
    parameter DISTRIBUTED = 0
) (
    input         free_clk,
    input  [ 5:0] jtag,
    output        tdo,
    output        clk,
    input         restart,
    input  [31:0] limit,  // It steps until it has made this many.
    output [31:0] steps,
    output [31:0] sum,
    // Sixteen words, read at once and written on `clk`.
    output [ 3:0] memory_address,
    input  [31:0] memory_q,
    output [31:0] memory_d,
    output        memory_we
);
  wire [2:0] ram_control;
  davit_clock_gate #(.WATCHDOG_BITS(WATCHDOG_BITS)) gate (
      .free_clk(free_clk), .clk(clk), .ram_control(ram_control), .stopping(), .idle(1'b1),
      .jtag(jtag), .tdo(tdo)
  );

  wire active = !restart && steps != limit;
  wire filling = steps < 16;
  wire [31:0] table_q;
  wire [31:0] turned = {sum[26:0], sum[31:27]};
  wire [31:0] next = (filling ? turned : (turned ^ table_q) + memory_q) + 32'h9E3779B9;

  davit_state_reg #(.WIDTH(32)) step_reg (
      .clk(clk), .en(active || restart), .d(restart ? 32'd0 : steps + 1), .q(steps)
  );
  davit_state_reg #(.WIDTH(32)) sum_reg (
      .clk(clk), .en(active || restart), .d(restart ? 32'd0 : next), .q(sum)
  );
  davit_state_ram #(.WIDTH(32), .ADDRESS_BITS(4), .DISTRIBUTED(DISTRIBUTED)) table_ram (
      .clk(clk), .ram_control(ram_control), .en(active), .we(filling || steps[0]),
      .address(filling ? steps[3:0] : sum[3:0]), .d(next), .q(table_q)
  );

  assign memory_address = filling ? steps[3:0] : sum[11:8];
  assign memory_d = next ^ steps;
  assign memory_we = active;
endmodule
