"""Devices' file trees, reconstructed from public logs and sources. None was captured from a device."""

# ruff: noqa: E501

from dataclasses import dataclass
from pathlib import Path

# A file's text; DENIED is a node that only root may open, and a Path is a link.
Files = dict[str, str | bytes | Path | None]
DENIED = None

OLD_NODES: Files = {"dev/adsprpc-smd": "", "dev/adsprpc-smd-secure": DENIED}
NEW_NODES: Files = {"dev/fastrpc-cdsp": "", "dev/fastrpc-cdsp-secure": DENIED}
ANDROID_LIBRARY = "vendor/lib64/libcdsprpc.so"
LINUX_LIBRARY = "usr/lib/aarch64-linux-gnu/libcdsprpc.so.1"
DRIVER_STORE = r"System32\DriverStore\FileRepository"
DRIVER_FOLDER = rf"{DRIVER_STORE}\qcnspmcdm8380.inf_arm64_new"
WINDOWS_LIBRARY = f"Windows/{DRIVER_FOLDER}/libcdsprpc.dll".replace("\\", "/")
ACCELERATORS = "{f01a9d53-3ff6-48d2-9f97-c8a7004be10c}"
X_ELITE = "Snapdragon(R) X 12-core X1E80100 @ 3.40 GHz"


def kernel(gib: int) -> Files:
    core = "processor\t: {}\nFeatures\t: fp asimd asimdhp asimddp i8mm\nCPU implementer\t: 0x41\n\n"
    return {
        "proc/cpuinfo": "".join(core.format(n) for n in range(8)) + "Serial\t\t: 0123personal\n",
        "proc/meminfo": f"MemTotal:  {gib << 20} kB\nMemFree: 1 kB\nMemAvailable:    {gib << 19} kB\n",
    }


def phone(soc: str, nodes: Files = OLD_NODES, maker: str = "QTI", board: str = "sun", gib: int = 12) -> Files:
    return {
        **kernel(gib),
        **nodes,
        "system/build.prop": "# begin\nro.product.cpu.abi=arm64-v8a\nro.build.user=personal\n",
        "vendor/build.prop": f"ro.soc.manufacturer={maker}\nro.soc.model={soc}\nro.board.platform={board}\n",
        "vendor/lib64/hw/vulkan.vendor.so": "",
        **({ANDROID_LIBRARY: ""} if maker == "QTI" else {}),
    }


def board(compatible: str, nodes: Files = NEW_NODES, **states: str) -> Files:
    files: Files = {
        **kernel(16),
        **nodes,
        "sys/firmware/devicetree/base/compatible": compatible.replace(" ", "\0") + "\0",
        "proc/device-tree": Path("/sys/firmware/devicetree/base"),
        "dev/fastrpc-adsp": "",
        LINUX_LIBRARY: Path("libcdsprpc.so.1.0.0"),
        LINUX_LIBRARY + ".0.0": "",
        "usr/lib/dsp/cdsp/fastrpc_shell_unsigned_3": "",
        "usr/lib/aarch64-linux-gnu/libvulkan.so.1": "",
        "usr/share/vulkan/icd.d/freedreno_icd.aarch64.json": "{}",
    }
    for number, (name, state) in enumerate(({"adsp": "running", "cdsp": "running"} | states).items()):
        folder = f"devices/platform/{name}/remoteproc{number}"
        files[f"sys/class/remoteproc/remoteproc{number}"] = Path("../..", folder)
        for file, text in {"name": name, "state": state, "firmware": f"qcom/{name}.mbn"}.items():
            files[f"sys/{folder}/{file}"] = text + "\n"
    return files


def registry(processor: str, device: str = r"ACPI\QCOM0D0A", service: bool = True, flags: int = 0) -> bytes:
    """As `reg export` writes it."""
    lines = ["Windows Registry Editor Version 5.00"]

    def key(name: str, *values: str) -> None:
        lines.extend(["", rf"[HKEY_LOCAL_MACHINE\{name}]", *values])

    family = "Intel64" if "Intel" in processor else "ARMv8 (64-bit)"
    for core in range(12):
        key(
            rf"HARDWARE\DESCRIPTION\System\CentralProcessor\{core}",
            f'"ProcessorNameString"="{processor}"',
            f'"Identifier"="{family} Family 8"',
        )
    name = "Qualcomm(R) Hexagon(TM) NPU" if "QCOM" in device else "Intel(R) AI Boost"
    key(
        rf"SYSTEM\CurrentControlSet\Enum\{device}\0",
        f'"ClassGUID"="{ACCELERATORS}"',
        f'"DeviceDesc"="@oem1.inf,%name%;{name}"',
        f'"ConfigFlags"=dword:{flags:08x}',
    )
    if service:
        path = (rf"\SystemRoot\{DRIVER_FOLDER}\qcnspmcdm8380.sys" + "\0").encode("utf-16-le").hex(",")
        wrapped = "\\\r\n  ".join(path[start : start + 75] for start in range(0, len(path), 75))
        values = ['"Type"=dword:00000001', '"Start"=dword:00000003', '"ErrorControl"=dword:00000001']
        key(r"SYSTEM\CurrentControlSet\Services\qcnspmcdm", f'"ImagePath"=hex(2):{wrapped}', *values)
    return ("\ufeff" + "\r\n".join(lines) + "\r\n").encode("utf-16-le")


def laptop(export: bytes) -> Files:
    stale = WINDOWS_LIBRARY.replace("_new", "_earlier")
    return {"registry.reg": export, WINDOWS_LIBRARY: "", stale: "", "Windows/System32/vulkan-1.dll": ""}


def without(files: Files, *words: str) -> Files:
    return {path: text for path, text in files.items() if not any(word in path for word in words)}


def write_tree(root: Path, files: Files) -> Path:
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content or b"")
            path.chmod(0o600 if content is DENIED else 0o644)
    return root


@dataclass(frozen=True)
class Device:
    files: Files
    soc: str | None
    arch: str | None
    state: str  # "usable", "absent", or the problem's code
    runtime: str


T14S = "lenovo,thinkpad-t14s qcom,x1e78100 qcom,x1e80100"
IQ9 = "qcom,qcs9075-addons-iq-9075-evk qcom,qcs9075 qcom,sa8775p"
IQ8 = board("arduino,monza qcom,monaco-monza qcom,qcs8300") | {"sys/devices/soc0/machine": "QCS8275\n"}
RB3 = "qcom,qcs6490-addons-rb3gen2 qcom,qcm6490"
ANDROID_11 = phone("") | {"proc/cpuinfo": "processor : 0\nHardware : Qualcomm Technologies, Inc SM8250\n"}
PC: Files = {"proc/cpuinfo": "processor : 0\nvendor_id : GenuineIntel\nflags : avx avx2\n"}
PI: Files = {**kernel(8), "proc/device-tree/compatible": "raspberrypi,5-model-b\0brcm,bcm2712\0"}
X2 = "Snapdragon(R) X2 Elite Extreme - X2E96100 - Qualcomm Oryon(TM) CPU"
INTEL = registry("Intel(R) Core(TM) Ultra 7", r"PCI\VEN_8086", service=False)

# fmt: off
DEVICES = {
    "8 Gen 2":            Device(phone("SM8550"), "SM8550", "v73", "usable", "android-hexagon-arm64"),
    "8 Gen 3":            Device(phone("SM8650"), "SM8650", "v75", "usable", "android-hexagon-arm64"),
    "8 Elite":            Device(phone("SM8750"), "SM8750", "v79", "usable", "android-hexagon-arm64"),
    "8s Gen 4, on sun":   Device(phone("SM8735"), "SM8735", "v73", "usable", "android-hexagon-arm64"),
    "8 Elite Gen 5":      Device(phone("SM8850", NEW_NODES), "SM8850", "v81", "usable", "android-hexagon-arm64"),
    "app, nodes denied":  Device(phone("SM8635", dict.fromkeys(OLD_NODES)), "SM8635", "v73", "usable", "android-hexagon-arm64"),
    "future phone":       Device(phone("SM9950", NEW_NODES), "SM9950", None, "usable", "android-hexagon-arm64"),
    "8 Gen 1":            Device(phone("SM8450"), "SM8450", "v69", "usable", "android-hexagon-arm64"),
    "865, Android 11":    Device(ANDROID_11, "SM8250", "v66", "too_old", "android-vulkan-arm64"),
    "phone, no library":  Device(without(phone("SM8650"), "cdsprpc"), "SM8650", "v75", "no_library", "android-vulkan-arm64"),
    "phone, no node":     Device(without(phone("SM8650", {}), "vulkan"), "SM8650", "v75", "no_node", "android-cpu-arm64"),
    "MediaTek":           Device(phone("MT6989", {}, "Mediatek"), "MT6989", None, "absent", "android-vulkan-arm64"),
    "X Elite, Linux":     Device(board(T14S), "X1E78100", "v73", "usable", "linux-hexagon-arm64"),
    "IQ-9075, one off":   Device(board(IQ9, cdsp1="offline"), "QCS9075", "v73", "usable", "linux-hexagon-arm64"),
    "IQ-8275":            Device(IQ8, "QCS8275", "v75", "usable", "linux-hexagon-arm64"),
    "code name":          Device(board("qcom,glymur-crd qcom,glymur"), "SC8480XP", "v81", "usable", "linux-hexagon-arm64"),
    "future board":       Device(board("acme,box qcom,qcs9999"), "QCS9999", None, "usable", "linux-hexagon-arm64"),
    "stopped DSP":        Device(board(T14S, {}, cdsp="offline"), "X1E78100", "v73", "stopped", "linux-cpu-arm64"),
    "container":          Device(board(IQ9, {}), "QCS9075", "v73", "no_node", "linux-cpu-arm64"),
    "denied node":        Device(board(IQ9, dict.fromkeys(NEW_NODES)), "QCS9075", "v73", "denied", "linux-cpu-arm64"),
    "dangling library":   Device(without(board(IQ9), ".so.1.0"), "QCS9075", "v73", "no_library", "linux-cpu-arm64"),
    "RB3 Gen 2":          Device(board(RB3), "QCM6490", "v68", "usable", "linux-hexagon-arm64"),
    "Raspberry Pi":       Device(PI, "BCM2712", None, "absent", "linux-cpu-arm64"),
    "Linux PC":           Device(PC, None, None, "absent", "linux-cpu-x64"),
    "X Elite, Windows":   Device(laptop(registry(X_ELITE)), "X1E80100", "v73", "usable", "windows-hexagon-arm64"),
    "X2 Elite":           Device(laptop(registry(X2, r"ACPI\QCOM0FF0")), "X2E96100", "v81", "usable", "windows-hexagon-arm64"),
    "disabled NPU":       Device(laptop(registry(X_ELITE, flags=1)), "X1E80100", "v73", "stopped", "windows-vulkan-arm64"),
    "only a stale DLL":   Device(without(laptop(registry(X_ELITE)), "_new"), "X1E80100", "v73", "no_library", "windows-vulkan-arm64"),
    "no Windows driver":  Device({"a.reg": registry(X_ELITE, service=False)}, "X1E80100", "v73", "no_library", "windows-cpu-arm64"),
    "Intel's NPU":        Device(laptop(INTEL), None, None, "absent", "windows-vulkan-x64"),
}
# fmt: on
