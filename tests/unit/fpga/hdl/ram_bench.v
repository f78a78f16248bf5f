// Compares a davit_state_ram of several banks and lanes with a plain array.
module ram_bench;
  parameter DISTRIBUTED = 0;
  localparam WIDTH = DISTRIBUTED ? 5 : 40, ADDRESS_BITS = DISTRIBUTED ? 8 : 11;
  reg clk = 0, en = 0, we = 0;
  reg [ADDRESS_BITS-1:0] address = 0;
  reg [WIDTH-1:0] d = 0, expected = 0, plain[0:(1<<ADDRESS_BITS)-1];
  wire [WIDTH-1:0] q;
  davit_state_ram #(WIDTH, ADDRESS_BITS, DISTRIBUTED) ram (clk, {clk, 2'b10}, en, we, address, d, q);

  integer i;
  initial begin
    for (i = 0; i < 1 << ADDRESS_BITS; i = i + 1) plain[i] = 0;
    repeat (8000) begin
      {en, we, address} = $random;
      d = {$random, $random};
      if (en && we) plain[address] = d;
      if (en) expected = plain[address];
      #5 clk = 1;
      #5 clk = 0;
      if (q !== expected) $fatal(1, "address %0d gave %h instead of %h", address, q, expected);
    end
    $display("agrees");
  end
endmodule
