"""What every computation needs of the machine: cores, memory, compiled code and Ctrl-C."""
