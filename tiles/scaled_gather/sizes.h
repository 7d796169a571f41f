// What the host and the device must agree on.
#pragma once

enum { GATES_OPERAND = 1 }; // where the step's `operands` hold the gates
