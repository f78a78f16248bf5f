// Yosys's RAMB36E1 has ports and timing but no behaviour. This is port A as UG473 describes it for
// 36 bits and WRITE_FIRST. It goes inside Yosys's module, so the ports and parameters are Yosys's.
reg [31:0] words[0:1023];
reg [31:0] latch = 0;
integer word;
initial begin
  for (word = 0; word < 1024; word = word + 1) words[word] = 0;
  if (READ_WIDTH_A != 36 || WRITE_WIDTH_A != 36 || WRITE_MODE_A != "WRITE_FIRST" || DOA_REG)
    $fatal(1, "a mode of RAMB36E1 that is not modelled");
end
assign DOADO = latch;
always @(posedge CLKARDCLK)
  if (ENARDEN) begin
    if (&WEA) words[ADDRARDADDR[14:5]] = DIADI;
    latch <= words[ADDRARDADDR[14:5]];
  end
