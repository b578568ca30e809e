/* Preloaded, this gives the name several.invalid four loopback addresses, in this order. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    if (!name || strcmp(name, "several.invalid") != 0) return real(name, service, hints, found);

    const char *addresses[] = {"127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.1"};
    for (int index = 0; index < 4; index++) {
        int error = real(addresses[index], service, hints, found);
        if (error) return error;
        while (*found) found = &(*found)->ai_next;
    }
    return 0;
}
