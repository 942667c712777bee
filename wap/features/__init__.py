"""What wap does beyond the gate. Features use the gate, which knows them only through `gate.extensions`."""
