<#
.SYNOPSIS
Makes and signs the catalog without which Windows does not let the NPU load Hexatile's DSP libraries.
.DESCRIPTION
Needs Inf2Cat from the Windows Driver Kit and SignTool from the Windows SDK. It never changes boot settings.
.PARAMETER Thumbprint
A code-signing certificate in your personal store.
.PARAMETER SelfSigned
Makes a test certificate, or reuses it, and tells this machine to trust it. Needs an administrator's prompt.
.PARAMETER Folder
Where the libraries and the INF are. The default is the archive's lib.
.PARAMETER Kits
The bin folder of the Windows Kits.
.PARAMETER Os
Inf2Cat's name for the system. Older kits do not know the default.
.EXAMPLE
.\sign.ps1 -SelfSigned
#>
[CmdletBinding(DefaultParameterSetName = 'Own')]
param(
    [Parameter(Mandatory, ParameterSetName = 'Own')] [string] $Thumbprint,
    [Parameter(Mandatory, ParameterSetName = 'Test')] [switch] $SelfSigned,
    [string] $Folder,
    [string] $Kits = "${env:ProgramFiles(x86)}\Windows Kits\10\bin",
    [string] $Os = '10_25H2_ARM64'
)
$ErrorActionPreference = 'Stop'

function Find-Tool([string] $Name, [string[]] $Processors) {
    foreach ($processor in $Processors) {
        $found = Get-Item "$Kits/*/$processor/$Name" -ErrorAction Ignore | Sort-Object FullName | Select-Object -Last 1
        if ($found) { return $found.FullName }
    }
    throw "$Name is not under ${Kits}: install the Windows SDK and the Windows Driver Kit, or pass -Kits"
}

function Invoke-Tool([string] $Tool, [string[]] $Arguments) {
    & $Tool @Arguments
    if ($LASTEXITCODE -ne 0) { throw "$Tool failed with code $LASTEXITCODE" }
}

function Get-TrustedTestCertificate {
    $subject = 'CN=Hexatile test signing'
    $certificate = Get-ChildItem Cert:\CurrentUser\My |
        Where-Object { $_.Subject -eq $subject -and $_.NotAfter -gt (Get-Date) } | Select-Object -First 1
    if (-not $certificate) {
        $certificate = New-SelfSignedCertificate -Type CodeSigningCert -Subject $subject `
            -CertStoreLocation Cert:\CurrentUser\My -KeyExportPolicy NonExportable -NotAfter (Get-Date).AddYears(5)
    }
    $public = Join-Path $env:TEMP 'hexatile-test-signing.cer'
    Export-Certificate -Cert $certificate -FilePath $public | Out-Null
    foreach ($store in 'Root', 'TrustedPublisher') {
        Import-Certificate -FilePath $public -CertStoreLocation "Cert:\LocalMachine\$store" | Out-Null
    }
    Remove-Item -LiteralPath $public
    $certificate
}

if (-not $Folder) { $Folder = Join-Path $PSScriptRoot 'lib' }
if (-not (Test-Path -LiteralPath (Join-Path $Folder 'libhexatile-htp.inf'))) {
    throw "$Folder has no libhexatile-htp.inf: pass -Folder with the archive's lib folder"
}
$Folder = (Resolve-Path -LiteralPath $Folder).ProviderPath.TrimEnd('\')
$inf2cat = Find-Tool 'Inf2Cat.exe' 'x86'
$signtool = Find-Tool 'signtool.exe' $(if ($env:PROCESSOR_ARCHITECTURE -eq 'ARM64') { 'arm64', 'x86' } else { 'x86' })
$catalog = Join-Path $Folder 'libhexatile-htp.cat'

Invoke-Tool $inf2cat "/driver:$Folder", "/os:$Os"
if ($SelfSigned) { $Thumbprint = (Get-TrustedTestCertificate).Thumbprint }
Invoke-Tool $signtool 'sign', '/fd', 'sha256', '/sha1', $Thumbprint, $catalog
foreach ($library in Get-ChildItem -LiteralPath $Folder -Filter 'libhexatile-htp-v*.so') {
    Invoke-Tool $signtool 'verify', '/pa', '/c', $catalog, $library.FullName
}

Write-Output "Signed $catalog."
if ($SelfSigned) { Write-Output 'A test certificate works only after "bcdedit /set testsigning on" and a restart.' }
