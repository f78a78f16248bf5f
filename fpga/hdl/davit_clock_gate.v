// Stops a design's clock while its state is captured or restored. A design has exactly one.
//
// The host talks to it through a 32-bit JTAG register:
//   written  [31:24] D5   [18] set the probe   [17:16] 1 stop, 2 stay stopped, 3 run   [15:0] probe
//   read     [31:24] DA   [16] stopped                                                 [15:0] probe
// The probe is the known register: the host compares it with what it finds in the frames.
module davit_clock_gate #(
    // The clock starts again by itself after 2^WATCHDOG_BITS cycles without a word from the host.
    // Allow some seconds.
    parameter WATCHDOG_BITS = 32
) (
    input        free_clk,
    output       clk,
    output [2:0] ram_control,  // For each davit_state_ram.
    // While `stopping`, the design finishes its transfers, raises `idle`, and starts no more.
    output       stopping,
    input        idle,
    input  [5:0] jtag,         // From davit_jtag_port.
    output       tdo
);
  wire tck = jtag[5], selected = jtag[4], capture = jtag[3];
  wire shift = jtag[2], update = jtag[1], tdi = jtag[0];

  // These two are permanent state, so that a restored design comes up stopped.
  wire stopped;
  wire [15:0] probe;

  reg [31:0] scan = 0;
  reg [18:0] order = 0;
  reg sent = 0;
  assign tdo = scan[0];
  always @(posedge tck)
    if (selected) begin
      if (capture) scan <= {8'hDA, 7'b0, stopped, probe};
      if (shift) scan <= {tdi, scan[31:1]};
      if (update && scan[31:24] == 8'hD5) begin
        order <= scan[18:0];
        sent  <= !sent;
      end
    end

  // `order` has long been steady when the change of `sent` arrives.
  (* ASYNC_REG = "true" *) reg [2:0] arrived = 0;
  wire fresh = arrived[2] != arrived[1];
  wire [1:0] verb = fresh ? order[17:16] : 2'd0;

  reg asked = 0;
  reg waking = 0;
  reg [WATCHDOG_BITS:0] silence = 0;
  wire let_go = verb == 3 || silence[WATCHDOG_BITS];
  assign stopping = asked || stopped;

  always @(posedge free_clk) begin
    arrived <= {arrived[1:0], sent};
    asked   <= !let_go && (asked || verb == 1);
    waking  <= stopped && let_go;
    silence <= !stopping || let_go || verb != 0 ? 0 : silence + 1;
  end

  davit_state_reg davit_hold (
      .clk(free_clk), .en(1'b1), .d(!let_go && (stopped || asked && idle)), .q(stopped)
  );
  davit_state_reg #(.WIDTH(16)) davit_probe (
      .clk(free_clk), .en(fresh && order[18]), .d(order[15:0]), .q(probe)
  );

  // It changes only while the clock is low.
  reg running = 0;
  always @(negedge free_clk) running <= !stopped && !waking;
  assign ram_control = {free_clk, running, waking};

  BUFGCTRL #(.PRESELECT_I0("TRUE")) gate (
      .O(clk), .I0(free_clk), .CE0(running), .S0(1'b1), .IGNORE0(1'b0),
      .I1(1'b1), .CE1(1'b0), .S1(1'b0), .IGNORE1(1'b1)
  );
endmodule
