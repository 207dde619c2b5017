"""The MachineSet tools: `retire`, and the count of stray Machines. No approval uses them."""
