/* Each rank says where it runs, after the first has sent 8 MiB to all the others. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    static char data[8 << 20], host[64];
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Bcast(data, sizeof data, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    gethostname(host, sizeof host);
    printf("%d/%d %s %s %s\n", rank, size, host, getenv("OWN"), getenv("SITE"));
#ifdef MPICH /* See settle() in the MPI engine. */
    for (int step = 1; step < size; step++)
        MPI_Sendrecv_replace(data, 1, MPI_CHAR, (rank + step) % size, 0,
                             (rank + size - step) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    sleep(1);
#endif
    return MPI_Finalize();
}
