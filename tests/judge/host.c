/* Opens the libraries that its arguments name, and then starts a thread with the least stack that one may have.
   The thread-locals of the libraries that were loaded with the program come out of that stack. */

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static int same(int value) { return value; }

static void *idle(void *argument) { return argument; }

int main(int count, char **arguments) {
    for (int index = 1; index < count; index++) {
        void *library = dlopen(arguments[index], RTLD_NOW);
        if (!library) {
            printf("opened %d libraries\n", index - 1);
            fprintf(stderr, "%s\n", dlerror());
            return 1;
        }
        int (*entry)(int (*)(int)) = dlsym(library, "unit_entry");
        printf("total %d\n", entry(same));
    }
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    int error = pthread_create(&thread, &attributes, idle, NULL);
    printf("thread: %s\n", strerror(error));
    return error || pthread_join(thread, NULL);
}
