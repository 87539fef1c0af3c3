/* Prints through semihosting. */
#ifdef __cplusplus
extern "C"
#endif
void say(const char *text);
