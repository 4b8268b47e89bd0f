cimport cython


@cython.final
cdef class Padding:
    cdef readonly str text


@cython.final
cdef class Step:
    cdef readonly str name
    cdef int operation
    cdef Py_ssize_t size
    cdef object function

    cdef object run(self, object value)
    cdef object run_on_text(self, str text)
    cdef object run_on_each(self, tuple texts)


cdef object lasting(object value)
cpdef object normalized(object value)
