/* Linked into the engine, this makes an MPI that damages data and has no thread support. */
#include <mpi.h>

static const char junk[1 << 16] = {1};

int MPI_Init_thread(int *argc, char ***argv, int wanted, int *provided) {
    return PMPI_Init_thread(argc, argv, MPI_THREAD_SINGLE, provided);
}

int MPI_Isend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              MPI_Request *request) {
    return PMPI_Isend(type == MPI_DOUBLE ? data : junk, count, type, to, tag, comm, request);
}

int MPI_Put(const void *data, int count, MPI_Datatype type, int to, MPI_Aint at, int its_count,
            MPI_Datatype its_type, MPI_Win window) {
    return PMPI_Put(junk, count, type, to, at, its_count, its_type, window);
}

int MPI_Allreduce(const void *data, void *result, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
    return PMPI_Allreduce(data, result, count, type, type == MPI_FLOAT ? MPI_MAX : op, comm);
}
