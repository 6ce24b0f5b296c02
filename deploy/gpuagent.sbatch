#!/bin/sh
# Measures one node, then queues itself for the same node tomorrow. `scancel --name gpuagent` ends the series.
#
#   sbatch --nodelist NODE --gres gpu:COUNT deploy/gpuagent.sbatch ~/gpuagent/venv/bin/gpuagent [OPTION]...
#
# Later jobs keep the first one's name, account, QOS, partition, reservation, time limit and number of GPUs.
# They also get each OPTION, such as --mail-type=FAIL.
#
#SBATCH --job-name=gpuagent
#SBATCH --nodes=1
#SBATCH --exclusive
#SBATCH --time=01:00:00
#SBATCH --output=gpuagent-%N.log
set -u
gpuagent=${1:?give the path of gpuagent}
shift

queue_tomorrow() {
    # The delay is 22 to 26 hours.
    minutes=$((22 * 60 + $(od -An -N2 -tu2 /dev/urandom) % 240))
    time_limit=$(squeue --noheader --jobs "${SLURM_JOB_ID:-}" --format %l)
    sbatch --nodelist "$SLURMD_NODENAME" --partition "$SLURM_JOB_PARTITION" --begin "now+${minutes}minutes" \
        ${SLURM_JOB_NAME:+--job-name "$SLURM_JOB_NAME"} \
        ${SLURM_JOB_ACCOUNT:+--account "$SLURM_JOB_ACCOUNT"} \
        ${SLURM_JOB_QOS:+--qos "$SLURM_JOB_QOS"} \
        ${SLURM_JOB_RESERVATION:+--reservation "$SLURM_JOB_RESERVATION"} \
        ${SLURM_GPUS_ON_NODE:+--gres "gpu:$SLURM_GPUS_ON_NODE"} \
        ${time_limit:+--time "$time_limit"} \
        "$@" "$0" "$gpuagent" "$@"
}

# First, so that a run which takes the node down does not end the series.
if queue_tomorrow "$@"; then
    exec "$gpuagent" submit --scheduled --require-gpu
fi
echo "Slurm refused tomorrow's job, so the series on $SLURMD_NODENAME ends with this one." >&2
"$gpuagent" submit --scheduled --require-gpu && exit 1
