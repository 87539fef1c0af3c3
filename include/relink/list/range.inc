/* A list as a C++ range. */

extern "C++" {
namespace relink {

/* For range-based `for` and the standard algorithms. */
template <class Entry, bool backward = false> class range {
  public:
    class iterator {
      public:
        typedef std::forward_iterator_tag iterator_category;
        typedef Entry value_type;
        typedef ptrdiff_t difference_type;
        typedef const Entry *pointer;
        typedef const Entry &reference;

        iterator() : cursor_() {}
        explicit iterator(relink_cursor cursor) : cursor_(cursor) { relink_has_more(&cursor_, backward); }
        pointer operator->() const {
            return static_cast<pointer>(RELINK_ENTRY_OF_(backward ? cursor_.last - 1 : cursor_.first));
        }
        reference operator*() const { return *operator->(); }
        iterator &operator++() {
            backward ? --cursor_.last : ++cursor_.first;
            relink_has_more(&cursor_, backward);
            return *this;
        }
        iterator operator++(int) {
            iterator old = *this;
            ++*this;
            return old;
        }
        bool operator==(const iterator &other) const {
            if (is_end() || other.is_end()) return is_end() == other.is_end();
            return backward ? cursor_.last == other.cursor_.last : cursor_.first == other.cursor_.first;
        }
        bool operator!=(const iterator &other) const { return !(*this == other); }

      private:
        bool is_end() const { return cursor_.first == cursor_.last; }
        relink_cursor cursor_;
    };

    explicit range(relink_cursor start) : start_(start) {}
    iterator begin() const { return iterator(start_); }
    iterator end() const { return iterator(); }
    size_t size() const { return relink_count(start_); }
    bool empty() const { return begin() == end(); }
    range<Entry, !backward> reversed() const { return range<Entry, !backward>(start_); }
    const Entry &operator[](size_t index) const {
        return *static_cast<const Entry *>(relink_get(start_, backward ? size() - 1 - index : index));
    }

  private:
    relink_cursor start_;
};

} /* namespace relink */
}
