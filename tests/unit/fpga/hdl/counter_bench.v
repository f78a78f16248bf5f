// Prints the counter's state after each step, while a host stops and starts it over JTAG.
module counter_bench;
  parameter DISTRIBUTED = 0;
  reg free_clk = 0, tck = 0, capture = 0, shift = 0, update = 0, tdi = 0, restart = 0;
  always #5 free_clk = !free_clk;

  wire clk, tdo, memory_we;
  wire [3:0] memory_address;
  wire [31:0] steps, sum, memory_d;
  reg [31:0] memory[0:15];
  counter #(.WATCHDOG_BITS(7), .DISTRIBUTED(DISTRIBUTED)) dut (
      .free_clk(free_clk), .jtag({tck, 1'b1, capture, shift, update, tdi}), .tdo(tdo), .clk(clk),
      .restart(restart), .limit(32'd1000), .steps(steps), .sum(sum),
      .memory_address(memory_address), .memory_q(memory[memory_address]), .memory_d(memory_d),
      .memory_we(memory_we)
  );
  always @(posedge clk)
    if (memory_we) begin
      memory[memory_address] <= memory_d;
      $display("%0d %0d %0d", steps, sum, memory_d);
    end

  task tick;
    begin
      #7 tck = 1;
      #7 tck = 0;
    end
  endtask

  // Writes the gate's register, and checks what it held before.
  task exchange(input [31:0] order, input [31:0] expected);
    integer i;
    reg [31:0] answer;
    begin
      capture = 1; tick; capture = 0; shift = 1;
      for (i = 0; i < 32; i = i + 1) begin
        answer[i] = tdo; tdi = order[i]; tick;
      end
      shift = 0; update = 1; tick; update = 0;
      repeat (4) tick;
      if (answer !== expected) $fatal(1, "order %h was answered %h", order, answer);
    end
  endtask

  // A restore cannot bring back what the RAM last read.
  generate
    if (!DISTRIBUTED)
      always @(posedge dut.gate.stopped)
        #30 dut.table_ram.banks[0].lanes[0].block.davit_state_bram.latch = 32'hBAD;
  endgenerate

  reg [31:0] stopped_at;
  initial begin
    exchange(32'h00010000, 32'hDA000000);  // Without the key,
    exchange(32'hD5020000, 32'hDA000000);  // and a renewal, stop nothing.
    exchange(32'hD505BEEF, 32'hDA000000);
    stopped_at = steps;
    repeat (5) exchange(32'hD5020000, 32'hDA01BEEF);  // Longer than the watchdog's time.
    if (steps !== stopped_at) $fatal(1, "the clock ran");
    exchange(32'hD5030000, 32'hDA01BEEF);
    exchange(32'hD5010000, 32'hDA00BEEF);
    exchange(32'hD5000000, 32'hDA01BEEF);
    #1000 exchange(32'hD5020000, 32'hDA00BEEF);  // The watchdog has let go.
    force dut.gate.idle = 0;
    exchange(32'hD5010000, 32'hDA00BEEF);
    exchange(32'hD5010000, 32'hDA00BEEF);
    force dut.gate.idle = 1;
    #20 exchange(32'hD5030000, 32'hDA01BEEF);
    wait (steps == 1000) #102 restart = 1;
    #10 restart = 0;
    wait (steps == 1000) #100 $finish;
  end
  initial #100000 $fatal(1, "the counter is stuck");
endmodule
