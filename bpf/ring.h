/* The cell's ring buffer, which both objects write to. */
#pragma once
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "events.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, EVENT_RING_BYTES);
} events SEC(".maps");

__u64 events_lost;

static __always_inline void emit(struct event_head *event, __u64 bytes, __u32 kind, __u32 pid)
{
    *event = (struct event_head){ .time_ns = bpf_ktime_get_ns(), .kind = kind, .pid = pid };
    if (bpf_ringbuf_output(&events, event, bytes, 0) < 0)
        __sync_fetch_and_add(&events_lost, 1);
}

static __always_inline __u32 current_pid(void)
{
    return bpf_get_current_pid_tgid() >> 32;
}
