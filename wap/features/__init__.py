"""The features that build on the gate. The gate knows them only through `wap.gate.extensions`."""
