// A single-port memory that is part of a design's permanent state. It starts as zeros. After an
// edge of the gated clock with `en`, `q` is the word at that edge's address, written first if `we`.
//
// A block RAM's output latch cannot be restored. So the last address is kept as state, and the RAM,
// which runs on the gate's free clock, reads it again just before the design resumes.
module davit_state_ram #(
    parameter WIDTH = 32,
    parameter ADDRESS_BITS = 10,
    parameter DISTRIBUTED = 0  // 1 for LUT RAM in place of block RAM.
) (
    input                     clk,
    input  [             2:0] ram_control,  // Both from the same davit_clock_gate.
    input                     en,
    input                     we,
    input  [ADDRESS_BITS-1:0] address,
    input  [       WIDTH-1:0] d,
    output [       WIDTH-1:0] q
);
  // The memory is tiled with primitives: LANES side by side, and BANKS deep.
  localparam TILE_BITS = DISTRIBUTED ? 6 : 10;
  localparam TILE_WIDTH = DISTRIBUTED ? 1 : 32;
  localparam LANES = (WIDTH + TILE_WIDTH - 1) / TILE_WIDTH;
  localparam BANKS = ADDRESS_BITS > TILE_BITS ? 1 << (ADDRESS_BITS - TILE_BITS) : 1;
  localparam ROW = LANES * TILE_WIDTH;

  wire free_clk = ram_control[2];
  wire running = ram_control[1];
  wire waking = ram_control[0];

  wire [ADDRESS_BITS-1:0] last;
  davit_state_reg #(.WIDTH(ADDRESS_BITS)) last_address (.clk(clk), .en(en), .d(address), .q(last));

  wire [31:0] at = waking ? last : address;
  wire [31:0] last_at = last;
  wire [ROW-1:0] row_in = d;
  wire [BANKS*ROW-1:0] rows;
  assign q = rows[(last_at>>TILE_BITS)*ROW+:WIDTH];

  genvar bank, lane;
  generate
    for (bank = 0; bank < BANKS; bank = bank + 1) begin : banks
      wire write = running && en && we && at >> TILE_BITS == bank;
      for (lane = 0; lane < LANES; lane = lane + 1) begin : lanes
        if (DISTRIBUTED) begin : lut
          (* keep, DONT_TOUCH = "true" *)
          RAM64X1D davit_state_lutram (
              .WCLK(free_clk), .WE(write), .D(row_in[lane]), .SPO(), .DPO(rows[bank*ROW+lane]),
              .A0(at[0]), .A1(at[1]), .A2(at[2]), .A3(at[3]), .A4(at[4]), .A5(at[5]),
              .DPRA0(last_at[0]), .DPRA1(last_at[1]), .DPRA2(last_at[2]),
              .DPRA3(last_at[3]), .DPRA4(last_at[4]), .DPRA5(last_at[5])
          );
        end else begin : block
          (* keep, DONT_TOUCH = "true" *)
          RAMB36E1 #(
              .SIM_DEVICE("7SERIES"), .READ_WIDTH_A(36), .WRITE_WIDTH_A(36),
              .WRITE_MODE_A("WRITE_FIRST")
          ) davit_state_bram (
              .CLKARDCLK(free_clk), .ENARDEN(running && en || waking), .WEA({4{write}}),
              .ADDRARDADDR({1'b1, at[9:0], 5'b11111}), .DIADI(row_in[32*lane+:32]), .DIPADIP(4'b0),
              .DOADO(rows[bank*ROW+32*lane+:32]),
              .REGCEAREGCE(1'b0), .RSTRAMARSTRAM(1'b0), .RSTREGARSTREG(1'b0),
              .CLKBWRCLK(1'b0), .ENBWREN(1'b0), .WEBWE(8'b0), .ADDRBWRADDR(16'hFFFF),
              .DIBDI(32'b0), .DIPBDIP(4'b0), .REGCEB(1'b0), .RSTRAMB(1'b0), .RSTREGB(1'b0),
              .CASCADEINA(1'b0), .CASCADEINB(1'b0), .INJECTDBITERR(1'b0), .INJECTSBITERR(1'b0)
          );
        end
      end
    end
  endgenerate
endmodule
