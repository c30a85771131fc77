#include <string.h>
int length_in_c(const char *text) { return strlen(text); }
