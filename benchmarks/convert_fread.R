# data.table's fread, for convert_runs.py. It prints its seconds, its processor seconds and its peak bytes.
# Then, with the clock stopped, it saves the columns as float32, to be checked.
suppressMessages(library(data.table))
given <- commandArgs(trailingOnly = TRUE)
classes <- readLines("stdin")
setDTthreads(as.integer(given[4]))
read <- function(path) {
  fread(path, sep = given[2], header = as.logical(given[3]), colClasses = classes, quote = "", showProgress = FALSE)
}

started <- proc.time()
tables <- lapply(given[-(1:4)], read)
taken <- proc.time() - started
peak <- as.numeric(gsub("[^0-9]", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE)))
cat(taken[["elapsed"]], taken[["user.self"]] + taken[["sys.self"]], peak * 1024, "\n")

out <- file(given[1], "wb")
for (column in if (length(tables) > 1) rbindlist(tables) else tables[[1]]) {
  writeBin(if (is.character(column)) match(column, unique(column)) - 1 else column, out, size = 4)
}
close(out)
