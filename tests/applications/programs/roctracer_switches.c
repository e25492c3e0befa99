/* The two functions for which CuPy links roctracer, which no registry has. It calls neither unasked. */
void roctracer_start(void) {}
void roctracer_stop(void) {}
