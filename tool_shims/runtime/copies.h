/* HSA's asynchronous copies. */
#pragma once

void copies_attach(void);
