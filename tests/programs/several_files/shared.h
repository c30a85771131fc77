#include <stdio.h>
struct stack { int depth, items[8]; };
extern struct stack stack;
extern const char *const title;
void push(int item);
int pop(void);
static inline int twice(int v) { return 2 * v; }
inline int thrice(int v) { return 3 * v; }
