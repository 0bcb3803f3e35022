#pragma once

// Empty functions at which a debugger or a tracer can stop. The self-test does not call them.
extern "C" {
void hexatile_probe_batch();    // a batch of a model's commands begins
void hexatile_probe_command();  // one of its commands has run
}
