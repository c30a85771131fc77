/* Compresses and decompresses generated text at three levels. The first argument is its size in KiB. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "zlib.h"

static unsigned generate_random(void) {
  static unsigned state = 1;
  state = state * 1664525 + 1013904223;
  return state >> 12;
}

/* Words from a vocabulary of 4,096, with the low ranks much more frequent. */
static void generate_text(unsigned char *text, size_t size) {
  for (size_t length = 0; length < size;) {
    unsigned word = (generate_random() % 4096 >> generate_random() % 10) * 2654435761u;
    for (int letter_count = 2 + word % 7; letter_count > 0 && length < size; letter_count--, word /= 13)
      text[length++] = "etaoinshrdlucmfw"[word % 16];
    if (length < size) text[length++] = generate_random() % 12 ? ' ' : '\n';
  }
}

int main(int argc, char **argv) {
  uLong size = 1024 * (uLong)(argc > 1 ? atoi(argv[1]) : 1024);
  unsigned char *text = malloc(size), *packed = malloc(compressBound(size)), *unpacked = malloc(size);
  generate_text(text, size);
  for (int level = 1; level <= 9; level += 4) {
    uLongf packed_size = compressBound(size), unpacked_size = size;
    if (compress2(packed, &packed_size, text, size, level) != Z_OK) return 1;
    if (uncompress(unpacked, &unpacked_size, packed, packed_size) != Z_OK || memcmp(text, unpacked, size)) return 2;
    printf("level %d: %lu bytes, crc %lx\n", level, packed_size, crc32(0, packed, packed_size));
  }
  return 0;
}
