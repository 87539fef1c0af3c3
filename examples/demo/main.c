#include <stdio.h>

long total;

int main(void) {
  printf("the parts add up to %ld\n", total);
  return 0;
}
