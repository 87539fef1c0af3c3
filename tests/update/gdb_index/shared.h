// What several units describe.
namespace space {
inline namespace v1 { struct Versioned { int field; }; }
enum Colour { RED, GREEN };
enum class Mood : long { CALM, CROSS };
struct Shape {
    virtual int area();
    int twice() { return 2 * area(); }
    struct Corner { int x, y; } corner = {};
    enum { SIDES = 4 };
    typedef unsigned short Length;
    Length length = SIDES;
    static int count;
    operator unsigned long() const { return length; }
};
// No unit describes this class, since its first virtual function is compiled without debug info.
struct Opaque { virtual int key(); int method(); static int total; };
template <class T, unsigned N = 2> struct Box {
    T held = T();
    static int made;
    NOINLINE int get() { return made + N; }
};
template <class T, unsigned N> int Box<T, N>::made;
template <class T> NOINLINE int pass(T) { return sizeof(T); }
__attribute__((always_inline)) inline int inlined(volatile int &number) { return ++number; }
}
extern "C" int from_c(void);
int edited();
